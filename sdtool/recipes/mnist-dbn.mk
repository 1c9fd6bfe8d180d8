# A deep belief network on MNIST.

MACHINE := dbn
HIDDEN ?= 500,1000
EPOCHS ?= 50
RATE ?= 0.05

include boltzmann.inc.mk
