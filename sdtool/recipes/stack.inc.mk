# Layers of k-means filters, each learned on the pooled maps of the one below. The lists have a
# word for each layer:
#
# COUNTS, SIZES, STRIDES   of the filters
# POOLS, CHANNELS          the pooling stride, and the channels that PCA keeps, for the next layer
# GRIDS, HEADS, WEIGHTS    the pools a side, their channels and their share, in the descriptor
#
# $(call stack,PREFIX,IMAGES) defines PREFIXfeatures.h5, which is deferred, and PREFIXfilters1.h5.

FILTERS ?= kmeans
FLOORS ?= 0.1 0.1 0.1 0.1
THRESHOLDS ?= 0.5 0.5 0.5 0.5
NORMALIZE ?= both both both both
POWER ?= 0.5

layers = $(wordlist 1,$(words $(COUNTS)),1 2 3 4)
is_top = $(filter $(words $(COUNTS)),$1)
below = $(word $1,0 1 2 3)

define layer
$(call single,$1filters$3.h5,sdtool learn-filters $2 --method $(FILTERS) --count $(word $3,$(COUNTS)) \
  --size $(word $3,$(SIZES)) --normalize $(word $3,$(NORMALIZE)) --floor $(word $3,$(FLOORS)) --seed $(SEED))
$(call deferred,$1maps$3.h5,sdtool encode $2 -f $1filters$3.h5 --stride $(word $3,$(STRIDES)) \
  | sdtool pool --rectify split --threshold $(word $3,$(THRESHOLDS)) --power $(POWER) $(POOLING) \
    $(if $(call is_top,$3),--grid $(word $3,$(GRIDS)),--stride $(word $3,$(POOLS))))
$(call deferred,$1layer$3.h5,sdtool project $1maps$3.h5 --along channels --dims $(word $3,$(CHANNELS)) $(AFTER) --seed $(SEED))
$(call deferred,$1head$3.h5,$(if $(call is_top,$3),sdtool project $1maps$3.h5, \
  sdtool pool $1maps$3.h5 --grid $(word $3,$(GRIDS)) | sdtool project) \
  --along channels --dims $(word $3,$(HEADS)) $(HEAD) --seed $(SEED))
endef

define stack
$(foreach i,$(layers),$(call layer,$1,$(if $(filter 1,$i),$2,$1layer$(call below,$i).h5),$i))
$(call deferred,$1features.h5,sdtool concat $(layers:%=$1head%.h5) $3 \
  --weights $(subst $() ,$(comma),$(strip $(WEIGHTS) $4)) --seed $(SEED))
endef
