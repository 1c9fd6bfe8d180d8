# Local descriptors for the second paper's recipes.
#
# DESCRIPTOR   ipsd, exact (IPSD's codes in place of its predictor's), sift or sift-rotated
# GRID, WINDOW, OVERLAP, LAMBDA, NORMALIZE, EPOCHS   of IPSD
#
# $(call descriptors,NAME,IMAGES,OPTIONS OF ENCODE,SEED) defines NAME.h5, and NAME-filters.h5 for IPSD.

DESCRIPTOR ?= ipsd
GRID ?= 32x16
WINDOW ?= 6
OVERLAP ?= 4
NORMALIZE ?= none
EPOCHS ?= 5

ipsd_options = --method ipsd --grid $(GRID) --window $(WINDOW) --overlap $(OVERLAP) \
  --normalize $(NORMALIZE) --epochs $(EPOCHS) $(addprefix --lambda=,$(LAMBDA))
uses_sift = $(filter sift%,$(DESCRIPTOR))

define descriptors
$(if $(uses_sift),
  $(call deferred,$1.h5,sdtool encode $2 --method $(DESCRIPTOR) $3),
  $(call single,$1-filters.h5,sdtool learn-filters $2 $(ipsd_options) --size 16 --seed $(or $4,$(SEED)))
  $(call single,$1-filters.png,sdtool plot $1-filters.h5)
  $(call deferred,$1.h5,sdtool encode $2 -f $1-filters.h5 $3 \
    $(if $(filter exact,$(DESCRIPTOR)),| sdtool refine --method group --iterations 30) \
    | sdtool pool --method topographic))
endef
