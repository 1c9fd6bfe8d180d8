# The recipe for your own images: stacked layers, PCA, and a kernel classifier. It sizes itself from the images,
# their number and the memory, and writes its choices to sizes.mk. Any of them can be overridden.
#
# MAX_SIZE   the longest side that larger pictures are shrunk to
# FOLDS=5    cross-validate by group, and then fit result.h5 on all the training rows
# SPLIT      options of split, in place of holding out a fifth
# AUGMENT    options of augment, such as --flip where a mirror image keeps its class

MAX_SIZE ?= 128

$(call import,imported.h5,--max-size $(MAX_SIZE) --fit stretch)
$(call single,sizes.mk,sdtool suggest imported.h5 $(addprefix --memory=,$(MEMORY)))
sizes.mk: $(wildcard $(filter %default.mk,$(MAKEFILE_LIST)))
-include sizes.mk

ifdef IMAGES_ID
include stack.inc.mk

# The layers watch the images and not their labels, which `label` brings up to date afterwards.
relabels := $(if $(SPLIT)$(AUGMENT)$(sharded),,yes)

# The layers ignore brightness, so a coarse picture joins their features.
define describe
$(call $(if $(sharded),deferred,rows),$1images.h5,$2 $(if $(AUGMENT),| sdtool augment $(AUGMENT)),$(if $(relabels),$(IMAGES_ID)))
$(call deferred,$1scaled.h5,sdtool whiten $1images.h5 --method rescale --seed $(SEED))
$(call deferred,$1colour.h5,sdtool pool $1scaled.h5 --rectify none --grid 2)
$(call deferred,$1grey.h5,sdtool project $1scaled.h5 --along channels --dims 1 --seed $(SEED))
$(call join_features,$1features.h5,$(call stack,$1,$1scaled.h5) $(if $(GREY),$(call stack,$1grey-,$1grey.h5)) \
  $1colour.h5,$(shares) $(if $(GREY),$(shares)) $(COLOUR))
$(call rows,$1descriptors.h5,sdtool project $1features.h5 --dims $(DIMS) --samples $(SAMPLES) --seed $(SEED))
$(call rows,$1result.h5,$(if $(relabels),sdtool label $1descriptors.h5 --from imported.h5 | sdtool classify, \
  sdtool classify $1descriptors.h5) --method $(CLASSIFY) --seed $(SEED))
endef

folds := $(if $(FOLDS),$(call count_from_0,$(FOLDS)))
$(foreach i,$(folds),$(call describe,fold$i-,sdtool split imported.h5 --drop-test --fold $i/$(FOLDS) --seed $(SEED)))
$(call describe,,$(if $(FOLDS),sdtool compute imported.h5,sdtool split imported.h5 $(SPLIT) --seed $(SEED)))
$(call single,filters.png,sdtool plot filters1.h5)

ifeq ($(LABELLED),no)
$(call finish,,descriptors.h5 filters.png,There are no labels of two classes: stopping at the descriptors.)
else ifdef FOLDS
$(call finish,$(folds:%=fold%-result.h5),result.h5 filters.png,--pool)
else
$(call single,confusion.png,sdtool plot result.h5)
$(call finish,result.h5,filters.png confusion.png)
endif

else
all: sizes.mk
endif
