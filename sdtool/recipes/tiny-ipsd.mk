# Five animal classes, with 160 training and 40 test images each, over 10 draws.
# The paper drew them from Tiny Images, which is withdrawn. Its labelled part, CIFAR-10, stands in.

DRAWS ?= 10
NORMALIZE ?= contrast
EPOCHS ?= 3
POWER ?= 0.5

include descriptors.inc.mk

define draw
$(call rows,images-$1.h5,sdtool split imported.h5 --classes bird$(comma)cat$(comma)deer$(comma)dog$(comma)frog \
  $(SPLIT) --train-per-class 160 --test-per-class 40 --seed $1)
$(call rows,white-$1.h5,sdtool whiten images-$1.h5 --method lcn)
$(call descriptors,local-$1,$(if $(uses_sift),images,white)-$1.h5,--stride 4 --border valid,$1)
$(call rows,result-$1.h5,sdtool pool local-$1.h5 --method none --power $(POWER) | sdtool classify --method svm --seed $1)
result-$1.h5
endef

$(call import,imported.h5,--gray)
$(call finish,$(strip $(foreach i,$(call count_from_0,$(DRAWS)),$(call draw,$i))))
