# Two layers on colour CIFAR-10, with mirrored copies. It needs 14G of memory.

COUNTS ?= 256 2048
SIZES ?= 5 3
POOLS ?= 2 4
SIGMAS ?= 1.2 2
CHANNELS ?= 96 768
WEIGHTS ?= 1 4
DIMS ?= 3072
WHITEN ?= 0.35
CLASSIFY ?= rbf-ridge -C 11 --gamma 0.38 --part-size 34000
export SDTOOL_MEMORY := $(or $(MEMORY),13G)

include stack.inc.mk

$(call import,imported.h5)
$(call rows,images.h5,sdtool split imported.h5 $(SPLIT) --seed $(SEED) | sdtool augment --flip)
$(call join_features,features.h5,$(call stack,,images.h5),$(shares))

include best.inc.mk
