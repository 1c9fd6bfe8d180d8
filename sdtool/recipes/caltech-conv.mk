# The sparsity study's main comparison, on Caltech-101.

PICTURES ?= --gray --size 64
COUNT ?= 49
SIZE ?= 11
LAMBDA ?= 1
POOLING ?= --rectify split --sigma 5
PROJECTION ?= lde --components 500
DIMS ?= 256
C ?= 3
GAMMA ?= 0.5

REFINEMENTS ?= none gd+--iterations=5 $(addprefix l1+--tol=0.01+--lambda=,0.25 0.5 1 2) \
  $(addprefix mp+--nonzeros=,400 1200)

include caltech.inc.mk

$(call rows,white.h5,sdtool whiten images.h5 --method standardize | sdtool whiten --method zca --seed $(SEED))

include study.inc.mk

$(call finish,$(refinements),$(addprefix refinement.,md png html) filters.png)
