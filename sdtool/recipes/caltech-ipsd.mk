# Local descriptors, normalised and averaged, then PCA and a linear SVM.
# GRID=8x8, 16x8, 16x16 and 32x16 give 16, 32, 64 and 128 pools.

STRIDE ?= 4
DIMS ?= 3060

include caltech-local.inc.mk

$(call rows,features.h5,sdtool pool local.h5 --normalize 5 --method boxcar --size 5 --stride 1 --border valid)
$(call rows,descriptors.h5,sdtool project features.h5 --method pca --dims $(DIMS) --unit-length)
$(call rows,result.h5,sdtool classify descriptors.h5 --method svm $(addprefix -C,$(C)) --seed $(SEED))
$(call finish,result.h5,$(if $(uses_sift),,local-filters.png))
