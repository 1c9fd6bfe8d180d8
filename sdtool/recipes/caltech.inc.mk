# The usual protocol on Caltech-101, as images.h5: 30 training and up to 30 test images a class.
# TUNE=1 leaves out the test images, and holds out a third of the training ones in their place.

PICTURES ?= --gray --size 143

$(call import,imported.h5,$(PICTURES))
$(call rows,images.h5,sdtool split imported.h5 --train-per-class 30 --test-per-class 30 --seed $(SEED) \
  $(if $(TUNE),| sdtool split --drop-test --test-share 0.33))
