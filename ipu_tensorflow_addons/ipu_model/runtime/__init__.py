"""The devices and replicas on which the model's two APIs run."""
