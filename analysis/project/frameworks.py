"""How training looks in the text of a program that leaves its backward or its loop to a framework.

This is kept apart from the frameworks' models, so that choosing entries does not load the engine.
"""

# The methods that run a backward.
BACKWARD_CALLS = ("backward", "manual_backward")
# The methods of the project's classes that a framework's loop calls in order to train.
TRAINING_METHODS = ("training_step", "configure_optimizers")
# What shows training code where the names of those methods are too common, as for transformers' Trainer.
OTHER_TEXTS = ("trainer.train(", "return_outputs")

TRAINING_TEXTS = (
    *(f".{name}(" for name in BACKWARD_CALLS),
    *(f"def {name}(" for name in TRAINING_METHODS),
    *OTHER_TEXTS,
)
