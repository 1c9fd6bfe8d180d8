# Does making the maps sparse help recognition? On grey CIFAR-10: each refinement with both
# classifiers, and then one other stage at a time around the unrefined pipeline.

COUNT ?= 49
SIZE ?= 11
LAMBDA ?= 1
POOLING ?= --rectify split --sigma 3
PROJECTION ?= lde --components 1000
DIMS ?= 256
C ?= 3
GAMMA ?= 1.5

REFINEMENTS ?= none gd+--iterations=5 $(addprefix l1+--tol=0.01+--lambda=,0.25 0.5 1 2) \
  $(addprefix mp+--nonzeros=,100 300)
BANKS ?= $(addprefix --count=$(COUNT)+--lambda=,0.02 3) --method=gabor --method=leung-malik --method=random
POOLINGS ?= $(addprefix --sigma=3+--rectify=,abs sigmoid) --sigma=3+--normalize=5 \
  $(addprefix --size=8+--stride=4+--method=,boxcar max)
PROJECTIONS ?= pca random

$(call import,imported.h5,--gray)
$(call rows,white.h5,sdtool split imported.h5 $(SPLIT) --seed $(SEED) \
  | sdtool whiten --method standardize | sdtool whiten --method zca --seed $(SEED))

include study.inc.mk

varied = $(call by_svm,$(call projected,$(call pooled,$(call codes,$1,none),$2),$3))
with_bank = $(call varied,$(call learned,$1),$(POOLING),$(PROJECTION))
with_pooling = $(call varied,$(filters),$1,$(PROJECTION))
with_projection = $(call varied,$(filters),$(POOLING),$1)
stages := $(call with_pooling,$(POOLING)) $(call each,$(BANKS),with_bank) \
  $(call each,$(POOLINGS),with_pooling) $(call each,$(PROJECTIONS),with_projection)

$(foreach form,md html,$(call single,stages.$(form),sdtool report $(stages)))
$(call finish,$(refinements),$(addprefix refinement.,md png html) stages.md stages.html filters.png)
