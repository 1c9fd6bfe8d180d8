# A restricted Boltzmann machine on MNIST, learned with persistent chains.

MACHINE := rbm
HIDDEN ?= 500
EPOCHS ?= 200
RATE ?= 0.05

include boltzmann.inc.mk
