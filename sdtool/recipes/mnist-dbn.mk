# A deep belief network on MNIST.

MACHINE := dbn
HIDDEN ?= 500,1000
EPOCHS ?= 20
RATE ?= 0.2

include boltzmann.inc.mk
