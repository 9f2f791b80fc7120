"""fobo as a SciPy method: `scipy.optimize.minimize(..., method=fobo.scipy.method)`."""

from fobo.scipy._method import method

__all__ = ["method"]
