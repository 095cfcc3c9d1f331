# An agent that edits one checkout. It cannot read the checkout's secrets, or plant a hook or a
# setting that git would run later, outside the sandbox.
#   cd ~/work && bulkhead run --policy coding-agent.yaml -- my-agent
version: 1
filesystem_policy:
  read_write: ["${HOME}/work"]
  read_only: ["${HOME}/work/.git/hooks", "${HOME}/work/.git/config"]
  deny: ["${HOME}/work/.env"]
  private: [/tmp, /dev/shm]
landlock:
  compatibility: hard_requirement
