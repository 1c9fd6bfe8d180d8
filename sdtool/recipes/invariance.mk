# How 128-dimensional descriptors of 16x16 patches change as the patch is shifted and turned.

NORMALIZE ?= contrast

include natural.inc.mk
include descriptors.inc.mk

$(call descriptors,ipsd,white.h5)
$(call single,psd-filters.h5,sdtool learn-filters white.h5 --method psd --count 128 --size 16 \
  --normalize $(NORMALIZE) --seed $(SEED))
$(call deferred,psd.h5,sdtool encode white.h5 -f psd-filters.h5 | sdtool pool --method none --rectify abs)
$(call deferred,sift.h5,sdtool encode white.h5 --method sift)
$(call deferred,sift-rotated.h5,sdtool encode white.h5 --method sift-rotated)
$(call single,invariance.png,sdtool analyze invariance ipsd.h5 psd.h5 sift.h5 sift-rotated.h5 --seed $(SEED))
$(call finish,,invariance.png)
