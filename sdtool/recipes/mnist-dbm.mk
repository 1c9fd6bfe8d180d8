# A deep Boltzmann machine on MNIST.

MACHINE := dbm
HIDDEN ?= 500,1000
EPOCHS ?= 110
RATE ?= 0.1

include boltzmann.inc.mk
