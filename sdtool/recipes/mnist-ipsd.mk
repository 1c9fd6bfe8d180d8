# IPSD descriptors of digits on a 5x5 grid, and a linear SVM.
# CELLS=1 shrinks each digit to fit one 16x16 patch, and so gives one descriptor.

one := $(filter 1,$(CELLS))

# One descriptor has to keep more detail: its pools are smaller, and its patches are whitened.
ifdef one
WINDOW ?= 4
OVERLAP ?= 2
LAMBDA ?= 1.5
POWER ?= 1
endif
LAMBDA ?= 150
POWER ?= 0.5

include descriptors.inc.mk

$(call import,imported.h5,$(if $(one),--size 20))
$(call deferred,images.h5,sdtool split imported.h5 $(SPLIT) --seed $(SEED))
$(call rows,white.h5,sdtool whiten images.h5 --floor 0.3 --seed $(SEED))
input := $(if $(and $(one),$(if $(uses_sift),,yes)),white,images).h5
$(call descriptors,local,$(input),--stride $(if $(one),16,3) --border valid)
$(call rows,features.h5,sdtool pool local.h5 --method none --power $(POWER))
$(call rows,result.h5,sdtool classify features.h5 --method svm $(addprefix -C,$(C)) --seed $(SEED))
$(call finish,result.h5,$(if $(uses_sift),,local-filters.png))
