# Local descriptors as visual words, in a spatial pyramid, with its match kernel.
# The square root of the counts keeps blank backgrounds from dominating it.
# STRIDE=3, 2 and 1 give grids of 35, 56 and 120 a side.

STRIDE ?= 3
WORDS ?= 200
LEVELS ?= 3
PICTURES ?= --gray --size 143 --fit stretch

include caltech-local.inc.mk

$(call deferred,normalized.h5,sdtool pool local.h5 --method none $(if $(uses_sift),,--normalize 9 --border valid))
$(call single,words.h5,sdtool learn-filters normalized.h5 --method kmeans --size 1 --count $(WORDS) \
  --patches 100000 --epochs 20 --seed $(SEED))
$(call rows,pyramids.h5,sdtool encode normalized.h5 -f words.h5 --method assign \
  | sdtool pool --method pyramid --levels $(LEVELS) --power 0.5)
$(call rows,result.h5,sdtool classify pyramids.h5 --method spm-svm $(addprefix -C,$(C)) --seed $(SEED))
$(call finish,result.h5)
