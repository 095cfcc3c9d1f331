# An agent that edits whichever checkout it starts in. It can build, test and commit. It cannot read
# your keys or the checkout's .env files, or leave a hook or a setting that git would run outside.
#   cd ~/checkout && bulkhead run --policy coding-agent.yaml -- my-agent
version: 1
filesystem_policy:
  include: [system, developer]    # which keeps git's hooks and settings from the workload
  read_write: ["${CHECKOUT}"]
  deny: ["${CHECKOUT}/**/.env*"]
  except: ["${CHECKOUT}/**/.env.{example,sample,template}", "${CHECKOUT}/**/{node_modules,site-packages}"]
