# Layers of k-means filters, each learned on the pooled maps of the one below. These lists have a
# word for each layer:
#
# COUNTS, SIZES, FLOORS    of the filters, and of the whitening of their patches
# RECTIFIERS, POOLS, SIGMAS   the rectifier, and the stride and width of the Gaussian pooling
# CHANNELS                 that PCA keeps at each position
# WEIGHTS                  its share of the descriptor, as maps of about 4x4
# PEAKS                    the share of its maps' maxima over the image; empty for none
#
# $(call stack,PREFIX,IMAGES) defines the layers, and gives their outputs' names in the order of
# $(shares). $(call join_features,NAME,STORES,SHARES) defines their deferred concatenation.

FILTERS ?= kmeans
FLOORS ?= 0.1 1 1
RECTIFIERS ?= split split split
THRESHOLD ?= 0.25
CONTRAST_FLOOR ?= 1

layers = $(wordlist 1,$(words $(COUNTS)),1 2 3)
shares = $(WEIGHTS) $(PEAKS)
below = $(if $(filter 1,$3),$2,$1layer$(word $3,0 1 2).h5)
on_top = $(filter $(words $(COUNTS)),$1)

# PCA centres the maps, so above the first layer a border of zeros is a neutral one.
define layer
$(call single,$1filters$3.h5,sdtool learn-filters $2 --method $(FILTERS) --count $(word $3,$(COUNTS)) \
  --size $(word $3,$(SIZES)) --normalize both --floor $(word $3,$(FLOORS)) \
  --contrast-floor $(CONTRAST_FLOOR) --seed $(SEED))
$(call deferred,$1maps$3.h5,sdtool encode $2 -f $1filters$3.h5 --border $(word $3,reflect zero zero) \
  | sdtool pool --rectify $(word $3,$(RECTIFIERS)) --threshold $(THRESHOLD) --stride $(word $3,$(POOLS)) \
    --sigma $(word $3,$(SIGMAS)) --power 0.5 $(if $(call on_top,$3),--border zero))
$(call deferred,$1layer$3.h5,sdtool project $1maps$3.h5 --along channels --dims $(word $3,$(CHANNELS)) --seed $(SEED))
$(call deferred,$1coarse$3.h5,sdtool pool $1layer$3.h5 --rectify none --grid 4)
$(call deferred,$1peaks$3.h5,sdtool pool $1maps$3.h5 --method max --grid 1)
$1$(if $(call on_top,$3),layer,coarse)$3.h5
endef

stack = $(foreach i,$(layers),$(call layer,$1,$(call below,$1,$2,$i),$i)) $(if $(PEAKS),$(layers:%=$1peaks%.h5))
join_features = $(call deferred,$1,sdtool concat $2 --weights $(subst $() ,$(comma),$(strip $3)) --seed $(SEED))
