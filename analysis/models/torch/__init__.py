"""torch: tensors, autograd, modules and optimizers."""
