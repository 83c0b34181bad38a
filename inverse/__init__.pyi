from ._diagnostics import Diagnostics as Diagnostics
from ._fit import fit as fit
from ._fit import fit_eta as fit_eta
from ._identify import identify as identify
from ._results import EtaFit as EtaFit
from ._results import Fit as Fit
from ._sets import FeasibleSet as FeasibleSet
