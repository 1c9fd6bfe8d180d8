# A topographic map of filters from photographs, with Olshausen and Field's dictionary beside it.

LAMBDA ?= 3
WINDOW ?= 6
OVERLAP ?= 4
GRID ?= 20x20
PRIOR ?= cauchy

include natural.inc.mk

$(call single,map.h5,sdtool learn-filters white.h5 --method ipsd --size 12 --grid $(GRID) \
  --window $(WINDOW) --overlap $(OVERLAP) --lambda $(LAMBDA) --normalize contrast \
  --patches 200000 --epochs 4 --seed $(SEED))
$(call single,map.png,sdtool plot map.h5)
$(call single,gabor.png,sdtool analyze gabor map.h5)
$(call single,dictionary.h5,sdtool learn-filters white.h5 --method patch --prior $(PRIOR) \
  --count 192 --size 16 --normalize contrast --patches 200000 --epochs 2 --seed $(SEED))
$(call single,dictionary.png,sdtool plot dictionary.h5)
$(call finish,,map.png gabor.png dictionary.png)
