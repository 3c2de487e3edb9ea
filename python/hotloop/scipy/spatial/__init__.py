"""Drop-ins for parts of scipy.spatial. Any other name is the installed SciPy's own."""

from hotloop._compat import peers as _peers

_peers.complete(__name__)
