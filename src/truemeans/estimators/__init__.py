"""The interface of scikit-learn, over the engine. Only this package imports it."""
