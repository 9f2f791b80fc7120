"""fobo as a replacement for scikit-learn's `RandomizedSearchCV`."""

from fobo.sklearn._search import FoboSearchCV

__all__ = ["FoboSearchCV"]
