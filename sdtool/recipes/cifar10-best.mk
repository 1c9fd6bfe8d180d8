# Two layers on colour CIFAR-10, with mirrored copies.

COUNTS ?= 256 2048
SIZES ?= 5 3
POOLS ?= 2 4
SIGMAS ?= 1.2 2
CHANNELS ?= 96 768
WEIGHTS ?= 1 4
DIMS ?= 3072
CLASSIFY ?= rbf-svm -C 10 --gamma 0.5

include stack.inc.mk

$(call import,imported.h5)
$(call rows,images.h5,sdtool split imported.h5 $(SPLIT) --seed $(SEED) | sdtool augment --flip)
$(call join_features,features.h5,$(call stack,,images.h5),$(shares))

include best.inc.mk
