# The second paper's local descriptors on Caltech-101, as local.h5, every STRIDE pixels.

CONTRAST ?= 9

include caltech.inc.mk
include descriptors.inc.mk

$(call rows,white.h5,sdtool whiten images.h5 --method lcn --size $(CONTRAST))
$(call descriptors,local,$(if $(uses_sift),images,white).h5,--stride $(STRIDE) --border valid)
