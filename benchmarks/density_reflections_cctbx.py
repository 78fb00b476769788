"""Print the CPU seconds of cctbx's scaling and RSCC. density_reflections_speed.py runs this.

Usage: python benchmarks/density_reflections_cctbx.py MODEL MTZ

MTZ has the amplitudes FP and SIGFP, and the flags FREE. Imports and file reading are not timed.
"""

import io
import sys
import time

import iotbx.mtz
import iotbx.pdb
import mmtbx.f_model
from mmtbx import real_space_correlation

pdb_input = iotbx.pdb.input(file_name=sys.argv[1])
hierarchy = pdb_input.construct_hierarchy()
arrays = iotbx.mtz.object(sys.argv[2]).as_miller_arrays()
amplitudes, flags = (array.map_to_asu() for array in arrays)
xray_structure = hierarchy.extract_xray_structure(crystal_symmetry=pdb_input.crystal_symmetry())
parameters = real_space_correlation.master_params().extract()
parameters.detail = "residue"

start_time = time.process_time()
fmodel = mmtbx.f_model.manager(
    f_obs=amplitudes,
    r_free_flags=flags.customized_copy(data=flags.data() == 1),
    xray_structure=xray_structure,
)
fmodel.update_all_scales()
real_space_correlation.simple(fmodel, hierarchy, parameters, log=io.StringIO())
print(time.process_time() - start_time)
