# A restricted Boltzmann machine on MNIST, learned with persistent chains.

MACHINE := rbm
HIDDEN ?= 500
EPOCHS ?= 80
RATE ?= 0.2

include boltzmann.inc.mk
