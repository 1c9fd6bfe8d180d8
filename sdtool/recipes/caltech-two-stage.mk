# The architecture of Jarrett et al. (2009) on Caltech-101, as a table. A stage filters, rectifies,
# normalises and averages. Each word of RUNS is STAGES-FILTERS-PARTS, where the parts are
# both, abs (no normalisation) or none (no rectification either).
#
# Their second stage connects each filter to 16 random maps. Here it sees 16 principal components.

RUNS ?= 2-psd-both 2-ipsd-both 2-conv-both 2-random-both 2-psd-abs 2-psd-none 2-random-none 1-psd-both
PICTURES ?= --gray --size 143 --fit stretch
CLASSIFY ?= rbf-ridge

include caltech.inc.mk

learning_psd = --count $1 --normalize contrast --epochs 2
learning_ipsd = --grid $(if $(filter 64,$1),8x8,16x16) --window 2 --overlap 1 --normalize contrast --epochs 2
learning_conv = --count $1 --epochs 0.2
learning_random = --count $1
parts_both = --rectify abs --normalize 5
parts_abs = --rectify abs
parts_none = --rectify none

# The input, the filters' method and number, the parts, the pools, and the border.
stage = sdtool encode $1 --border $6 -f $(call shared,single,sdtool learn-filters $1 --method $2 \
    $(call learning_$2,$3) --size 9 --seed $(SEED)) $(if $(filter ipsd,$2),| sdtool pool --method topographic) \
  | sdtool pool --method boxcar $(parts_$4) $5 --border valid
first = $(call shared,rows,$(call stage,white.h5,$1,64,$2,--size 10 --stride 4,valid))
narrow = $(call shared,rows,sdtool project $(first) --along channels --dims 16 --seed $(SEED))
features_1 = $(call shared,rows,sdtool pool $(first) --rectify none --grid 8)
features_2 = $(call shared,rows,$(call stage,$(narrow),$1,256,$2,--size 8 --stride 5,zero))
run = $(call shared,rows,sdtool classify $(call features_$(word 1,$1),$(word 2,$1),$(word 3,$1)) \
  --method $(CLASSIFY) --seed $(SEED))

$(call rows,white.h5,sdtool whiten images.h5 --method lcn --size 9)
results := $(foreach name,$(RUNS),$(call run,$(subst -, ,$(name))))
$(call single,report.md,sdtool report $(results))
$(call finish,$(results),report.md)
