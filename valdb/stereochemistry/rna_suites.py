"""RNA backbone conformers, or suites, by the method and clusters of Richardson et al. (2008).

A suite is the seven torsions from one sugar to the next: δ, ε and ζ of residue i − 1, and α, β, γ
and δ of residue i, in degrees from 0 to 360.
"""

import numpy as np

from valdb.structure.arrays import FloatArray, StrArray

OUTLIER_SUITE = "!!"

# Name, bin (the two puckers and the γ rotamer), and the mean of each torsion.
_CLUSTERS = """
1a 33p  81.495 212.250 288.831 294.967 173.990  53.550  81.035
1m 33p  83.513 218.120 291.593 292.247 222.300  58.067  86.093
1L 33p  85.664 245.014 268.257 303.879 138.164  61.950  79.457
&a 33p  82.112 190.682 264.945 295.967 181.839  51.455  81.512
7a 33p  83.414 217.400 222.006 302.856 160.719  49.097  82.444
3a 33p  85.072 216.324 173.276 289.320 164.132  45.876  84.956
9a 33p  83.179 210.347 121.474 288.568 157.268  49.347  81.047
1g 33p  80.888 218.636 290.735 167.447 159.565  51.326  85.213
7d 33p  83.856 238.750 256.875  69.562 170.200  52.800  85.287
3d 33p  85.295 244.085 203.815  65.880 181.130  54.680  86.035
5d 33p  79.671 202.471  63.064  68.164 143.450  49.664  82.757
3g 33p  84.000 195.000 146.000 170.000 170.000  52.000  84.000
1e 33t  80.514 200.545 280.510 249.314  82.662 167.890  85.507
1c 33t  80.223 196.591 291.299 153.060 194.379 179.061  83.648
1f 33t  81.395 203.030 294.445 172.195 138.540 175.565  84.470
5j 33t  87.417 223.558  80.175  66.667 109.150 176.475  83.833
5n 33t  86.055 246.502 100.392  73.595 213.752 183.395  85.483
1b 32p  84.215 215.014 288.672 300.420 177.476  58.307 144.841
1[ 32p  82.731 220.463 288.665 296.983 221.654  54.213 143.771
3b 32p  84.700 226.400 168.336 292.771 177.629  48.629 147.950
1z 32p  83.358 206.042 277.567 195.700 161.600  50.750 145.258
5z 32p  82.614 206.440  52.524 163.669 148.421  50.176 147.590
7p 32p  84.285 236.600 220.400  68.300 200.122  53.693 145.730
5p 32p  84.457 213.286  69.086  75.500 156.671  57.486 147.686
1t 32t  81.200 199.243 288.986 180.286 194.743 178.200 147.386
5q 32t  82.133 204.933  69.483  63.417 115.233 176.283 145.733
1o 32m  83.977 216.508 287.192 297.254 225.154 293.738 150.677
7r 32m  84.606 232.856 248.125  63.269 181.975 295.744 149.744
5r 32m  83.000 196.900  65.350  60.150 138.425 292.550 154.275
2a 23p 145.399 260.339 288.756 288.444 192.733  53.097  84.067
4a 23p 146.275 259.783 169.958 298.450 169.583  50.908  83.967
0a 23p 149.286 223.159 139.421 284.559 158.107  47.900  84.424
#a 23p 148.006 191.944 146.231 289.288 150.781  42.419  84.956
4g 23p 148.028 256.922 165.194 204.961 165.194  49.383  82.983
6g 23p 145.337 262.869  79.588 203.863 189.688  58.000  84.900
8d 23p 148.992 270.596 240.892  62.225 176.271  53.600  87.262
4d 23p 149.822 249.956 187.678  80.433 198.133  61.000  89.378
6d 23p 146.922 241.222  88.894  59.344 160.683  52.333  83.417
2g 23p 141.900 258.383 286.517 178.267 165.217  48.350  84.783
2h 23t 147.782 260.712 290.424 296.200 177.282 175.594  86.565
4n 23t 143.722 227.256 203.789  73.856 216.733 194.444  80.911
0i 23t 148.717 274.683 100.283  80.600 248.133 181.817  82.600
6n 23t 150.311 268.383  84.972  63.811 191.483 176.644  85.600
6j 23t 141.633 244.100  66.056  71.667 122.167 182.200  83.622
0k 23m 149.070 249.780 111.520 278.370 207.780 287.820  86.650
2[ 22p 146.383 259.402 291.275 291.982 210.048  54.412 147.760
4b 22p 145.256 244.622 162.822 294.159 171.630  45.900 145.804
0b 22p 147.593 248.421 112.086 274.943 164.764  56.843 146.264
4p 22p 150.077 260.246 213.785  71.900 207.638  56.715 148.131
6p 22p 146.415 257.831  89.597  67.923 173.051  55.513 147.623
2z 22p 142.900 236.550 268.800 180.783 185.133  54.467 143.350
4s 22t 149.863 247.562 170.488 277.938  84.425 176.413 148.087
2u 22t 143.940 258.200 298.240 279.640 183.680 183.080 145.120
2o 22m 147.342 256.475 295.508 287.408 194.525 293.725 150.458
"""
# Each satellite cluster's dominant cluster, and the widths of both where they are compared.
_SATELLITES = {
    "1m": ("1a", {"beta": (32, 64)}),
    "1L": ("1a", {"epsilon": (18, 70), "beta": (18, 70)}),
    "&a": ("1a", {"epsilon": (20, 60), "zeta": (20, 60)}),
    "1f": ("1c", {"beta": (47, 65)}),
    "1[": ("1b", {"beta": (34, 56)}),
    "4a": ("0a", {"epsilon": (40, 50), "zeta": (40, 50)}),
    "#a": ("0a", {"epsilon": (26, 36), "zeta": (26, 36)}),
    "0i": ("6n", {"beta": (60, 60)}),
    "6j": ("6n", {"beta": (60, 60)}),
}
_TORSION_NAMES = ("delta_previous", "epsilon", "zeta", "alpha", "beta", "gamma", "delta")
_WIDTHS = np.array([28.0, 60, 55, 50, 70, 35, 28])
_INNER = slice(1, 5)  # the torsions that the bin does not determine
_INNER_RANGES = np.array([(155, 310), (25, 335), (25, 335), (50, 290)])
_PUCKER_RANGES = {"3": (60, 105), "2": (125, 165)}
_GAMMA_RANGES = {"p": (20, 95), "t": (140, 215), "m": (260, 335)}

_ROWS = [line.split() for line in _CLUSTERS.strip().splitlines()]
_NAMES = [row[0] for row in _ROWS]
_BINS = np.array([row[1] for row in _ROWS])
_MEANS = np.array([row[2:] for row in _ROWS], float)
_DOMINANT = sorted({_NAMES.index(dominant) for dominant, _ in _SATELLITES.values()})


def assign_suites(torsions: FloatArray) -> StrArray:
    """Return the suite of each row of `torsions`, (suites, 7); "" for a row with a NaN."""
    inner = torsions[:, _INNER]
    is_in_range = ((inner >= _INNER_RANGES[:, 0]) & (inner <= _INNER_RANGES[:, 1])).all(axis=1)
    bins = (
        _classify_torsions(torsions[:, 0], _PUCKER_RANGES)
        + _classify_torsions(torsions[:, 6], _PUCKER_RANGES)
        + _classify_torsions(torsions[:, 5], _GAMMA_RANGES)
    )
    suites = np.full(len(torsions), OUTLIER_SUITE)
    for name in np.intersect1d(bins[is_in_range], _BINS):
        rows = np.flatnonzero(is_in_range & (bins == name))
        suites[rows] = _assign_in_bin(torsions[rows], np.flatnonzero(name == _BINS).tolist())
    suites[np.isnan(torsions).any(axis=1)] = ""
    return suites


def _classify_torsions(torsions: FloatArray, ranges: dict[str, tuple[int, int]]) -> StrArray:
    conditions = [(torsions >= low) & (torsions <= high) for low, high in ranges.values()]
    return np.select(conditions, list(ranges), "?")


def _compute_distances(offsets: FloatArray, widths: FloatArray) -> FloatArray:
    """Return the cubic norm of `offsets` in units of `widths`; 1 is a cluster's boundary."""
    distances: FloatArray = np.cbrt((np.abs(offsets / widths) ** 3).sum(axis=-1))
    return distances


def _assign_in_bin(torsions: FloatArray, clusters: list[int]) -> StrArray:
    offsets = torsions[:, None] - _MEANS[clusters]
    distances = _compute_distances(offsets[..., _INNER], _WIDTHS[_INNER])
    cluster = np.array(clusters)[distances.argmin(axis=1)]
    for dominant in set(clusters).intersection(_DOMINANT):
        matches_dominant = distances[:, clusters.index(dominant)] < 1
        distances[:, clusters.index(dominant)] = np.inf
        is_contested = matches_dominant & (distances.min(axis=1) < 1)
        runner_up = np.array(clusters)[distances.argmin(axis=1)]
        cluster[is_contested] = runner_up[is_contested]
        for satellite in (index for index in clusters if _NAMES[index] in _SATELLITES):
            rows = np.flatnonzero(is_contested & (runner_up == satellite))
            cluster[rows] = _resolve_satellite(torsions[rows], satellite, dominant)
    is_member = _compute_distances(torsions - _MEANS[cluster], _WIDTHS) <= 1
    return np.where(is_member, np.array(_NAMES)[cluster], OUTLIER_SUITE)


def _resolve_satellite(torsions: FloatArray, satellite: int, dominant: int) -> FloatArray:
    """Return the nearer of the two clusters, by their pair widths for rows between their means."""
    pair_widths = np.tile(_WIDTHS, (2, 1))
    for name, widths in _SATELLITES[_NAMES[satellite]][1].items():
        pair_widths[:, _TORSION_NAMES.index(name)] = widths
    offsets = (torsions[:, None] - _MEANS[[satellite, dominant]])[..., _INNER]
    projection = offsets @ (_MEANS[dominant] - _MEANS[satellite])[_INNER]
    is_between = (projection[:, 0] > 0) & (projection[:, 1] < 0)
    row_widths = np.where(is_between[:, None, None], pair_widths, _WIDTHS)[..., _INNER]
    return np.where(_compute_distances(offsets, row_widths).argmin(axis=1), dominant, satellite)
