# Three layers on Caltech-101, once on the grey pictures and once on the colour ones.

PICTURES ?= --size 128 --fit stretch
COUNTS ?= 64 192 2048
SIZES ?= 5 3 3
FLOORS ?= 1 1 1
RECTIFIERS ?= abs split split
POOLS ?= 4 2 4
SIGMAS ?= 2 1 2
CHANNELS ?= 32 80 768
WEIGHTS ?= 0.1 1 3
DIMS ?= 3060
CLASSIFY ?= rbf-ridge

include caltech.inc.mk
include stack.inc.mk

$(call deferred,grey.h5,sdtool project images.h5 --along channels --dims 1 --seed $(SEED))
$(call join_features,features.h5,$(call stack,,grey.h5) $(call stack,colour-,images.h5),$(shares) $(shares))

include best.inc.mk
