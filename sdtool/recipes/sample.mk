# All seven stages, on the sample or on any small images of one size.

WHITEN ?= zca
COUNT ?= 32
SIZE ?= 7
LAMBDA ?= 1
REFINE ?= none
SIGMA ?= 2
PROJECT ?= pca
DIMS ?= 256
CLASSIFY ?= rbf-svm

$(call import,imported.h5)
$(call deferred,images.h5,sdtool split imported.h5 --seed $(SEED))
$(call rows,white.h5,sdtool whiten images.h5 --method $(WHITEN) --seed $(SEED))
$(call single,filters.h5,sdtool learn-filters white.h5 --count $(COUNT) --size $(SIZE) \
  --lambda $(LAMBDA) --seed $(SEED))
$(call deferred,maps.h5,sdtool encode white.h5 -f filters.h5)
$(call deferred,codes.h5,sdtool refine maps.h5 --method $(REFINE))
$(call rows,pooled.h5,sdtool pool codes.h5 --sigma $(SIGMA) --power 0.5)
$(call rows,descriptors.h5,sdtool project pooled.h5 --method $(PROJECT) --dims $(DIMS) --seed $(SEED))
$(call rows,result.h5,sdtool classify descriptors.h5 --method $(CLASSIFY) --seed $(SEED))
$(call single,filters.png,sdtool plot filters.h5)
$(call finish,result.h5,filters.png)
