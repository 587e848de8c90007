# OZ0, from its documentation. A plugin's manifest names the folder, so it needs `--at`. It copies
# the skills, so loads cannot be seen.
commands: [oz0]
folders: {}
serving: { mend: true }
catalog:
  # 4,000 tokens.
  budget: 16000
limits: { skills: 128, body: 65536, bodies: 1048576, files: 32, file: 524288, all_files: 4194304 }
rules: { loads: [], mount_sees_loads: false, discovers: true }
