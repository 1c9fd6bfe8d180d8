# IPSD descriptors of digits on a 5x5 grid, and a linear SVM.
# CELLS=1 shrinks each digit to fit one 16x16 patch, and so gives one descriptor.

CELLS ?= 5
POWER ?= 0.5
SIDE ?= 20

include descriptors.inc.mk

$(call import,imported.h5,$(if $(filter 1,$(CELLS)),--size $(SIDE)))
$(call deferred,images.h5,sdtool split imported.h5 $(SPLIT) --seed $(SEED) $(PRE))
$(call descriptors,local,images.h5,--stride $(if $(filter 1,$(CELLS)),16,3) --border valid)
$(call rows,features.h5,sdtool pool local.h5 --method none --power $(POWER))
$(call rows,result.h5,sdtool classify features.h5 --method svm $(addprefix -C,$(C)) --seed $(SEED))
$(call finish,result.h5,$(if $(uses_sift),,local-filters.png))
