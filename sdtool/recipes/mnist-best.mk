# Two layers on MNIST.

COUNTS ?= 32 512
SIZES ?= 5 3
POOLS ?= 2 3
SIGMAS ?= 1.2 1.8
CHANNELS ?= 32 256
WEIGHTS ?= 1 4
DIMS ?= 1024
FLOORS ?= 1 1
CLASSIFY ?= rbf-ridge -C 32 --gamma 0.2

include stack.inc.mk

$(call import,imported.h5)
$(call rows,images.h5,sdtool split imported.h5 $(SPLIT) --seed $(SEED))
$(call join_features,features.h5,$(call stack,,images.h5),$(shares))

include best.inc.mk
