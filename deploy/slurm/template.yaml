# One project for each directory in /projects, with the jobs of the Slurm account of that name.
version: 1
discover: /projects/${PROJECT}
match: {slurm_accounts: ["${PROJECT}"]}
members: {groups: ["${PROJECT}"]} # who may enter it from a login
mode: ownership # keeps projects apart; `bulkhead learn --template /projects` finds the rules that enforce needs
filesystem_policy:
  include: [system, slurm, mpi] # add containers, for Apptainer and its kin
  read_only: [/opt]
  read_write: [/tmp]
