"""The quality score: the predicted lDDT of each residue, after QMEANBrane (Studer et al., 2014)."""

from valdb.qmeanbrane.dimensions import TERM_NAMES
from valdb.qmeanbrane.parameters import QualityModel, load_model
from valdb.qmeanbrane.scoring import QualityScores, score

__all__ = ["TERM_NAMES", "QualityModel", "QualityScores", "load_model", "score"]
