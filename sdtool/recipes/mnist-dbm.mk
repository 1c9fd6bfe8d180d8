# A deep Boltzmann machine on MNIST.

MACHINE := dbm
HIDDEN ?= 500,1000
EPOCHS ?= 100
RATE ?= 0.05

include boltzmann.inc.mk
