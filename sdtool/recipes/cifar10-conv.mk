# Rigamonti's best configuration on grey CIFAR-10: learned filters, no refinement, split signs,
# Gaussian pooling, LDE and an SVM. The settings were chosen with SPLIT=--drop-test.

COUNT ?= 49
SIZE ?= 11
LAMBDA ?= 1
EPOCHS ?= 0.05
REFINE ?= none
SIGMA ?= 3
STRIDE ?= 4
DIMS ?= 256
C ?= 3
GAMMA ?= 1.5

$(call import,imported.h5,--gray)
$(call rows,white.h5,sdtool split imported.h5 $(SPLIT) --seed $(SEED) \
  | sdtool whiten --method standardize | sdtool whiten --method zca --size 11 --seed $(SEED))
$(call single,filters.h5,sdtool learn-filters white.h5 --count $(COUNT) --size $(SIZE) \
  --lambda $(LAMBDA) --epochs $(EPOCHS) --seed $(SEED))
$(call deferred,pooled.h5,sdtool encode white.h5 -f filters.h5 | sdtool refine --method $(REFINE) \
  | sdtool pool --rectify split --sigma $(SIGMA) --stride $(STRIDE) --power 0.5)
$(call rows,components.h5,sdtool project pooled.h5 --method none --unit-length \
  | sdtool project --dims 1000 --samples 10000 --seed $(SEED))
$(call rows,descriptors.h5,sdtool project components.h5 --method lde --dims $(DIMS) --unit-length --reserve 0 \
  --seed $(SEED))
$(call rows,result.h5,sdtool classify descriptors.h5 --method rbf-svm -C $(C) --gamma $(GAMMA))
$(call single,filters.png,sdtool plot filters.h5)
$(call finish,result.h5,filters.png)
