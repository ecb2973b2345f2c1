#!/bin/bash
# A real one-node SLURM with two fake GPUs, in a network namespace that has only loopback.
# Needs root, and Debian's slurmctld, slurmd, slurm-client, munge and iproute2.
#   slurm_cluster.sh up DIR           start it; all its state lives in DIR (keep the path short)
#   slurm_cluster.sh exec DIR CMD...  run a command against it
#   slurm_cluster.sh down DIR         cancel its jobs, and stop its daemons by their pids
# It has no accounting, so sacct fails, as it does on many clusters. Arrays hold three jobs.
# The node is hyper-threaded, binds tasks to CPUs, and does not hide its GPUs. The partitions are:
#   main      the default
#   whole     gives each job the whole node
#   closed    hidden, and starts nothing until its state is set to UP
#   urgent    pre-empts the others, which get a minute's grace
#   limited   takes two jobs at a time, and refuses more as a QOS's MaxSubmitJobs does
set -euo pipefail
action=${1:?up, exec or down}
home=$(realpath -m "${2:?a folder}")
shift 2
export SLURM_CONF=$home/slurm.conf
inside() { nsenter --net="/proc/$(cat "$home/munged.pid")/ns/net" "$@"; }

case $action in
up)
  exec unshare --net bash "$0" start "$home" ;;
start)
  ip link set lo up
  ip addr add 127.0.0.2/8 dev lo  # getaddrinfo wants an IPv4 address other than 127.0.0.1
  mkdir -p "$home"/{state,spool}
  chmod 755 "$home"
  (umask 077; head -c 128 /dev/urandom > "$home/munge.key")
  for i in 0 1; do mknod "$home/gpu$i" c 1 3; done  # copies of /dev/null
  printf '%s\n' "Name=gpu Type=toy File=$home/gpu[0-1]" "Name=tmpdisk Count=100" > "$home/gres.conf"
  cat > "$home/job_submit.lua" <<'LUA'
function slurm_job_submit(job, partitions, user)
  if job.partition ~= "limited" then return slurm.SUCCESS end
  local count = 1 + tonumber(string.match(job.array_inx or "0-0", "-(%d+)"))
  for _, other in pairs(slurm.jobs) do
    local is_live = other.job_state % 256 < 2
    if other.partition == "limited" and is_live then count = count + 1 end
  end
  if count <= 2 then return slurm.SUCCESS end
  slurm.log_user("QOSMaxSubmitJobPerUserLimit")
  return slurm.ESLURM_ACCOUNTING_POLICY
end
function slurm_job_modify() return slurm.SUCCESS end
LUA
  cat > "$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=$(hostname -s)(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$home/munge.sock,cred_expire=5
StateSaveLocation=$home/state
SlurmdSpoolDir=$home/spool
SlurmctldPidFile=$home/slurmctld.pid
SlurmdPidFile=$home/slurmd.pid
SlurmctldLogFile=$home/slurmctld.log
SlurmdLogFile=$home/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/affinity
JobSubmitPlugins=lua
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
ReturnToService=2
MaxArraySize=3
GresTypes=gpu,tmpdisk
NodeName=$(hostname -s) NodeAddr=127.0.0.1 Sockets=1 CoresPerSocket=8 ThreadsPerCore=2 \\
  RealMemory=64000 Gres=gpu:toy:2,tmpdisk:100
PartitionName=DEFAULT Nodes=ALL MaxTime=INFINITE State=UP GraceTime=60
PartitionName=main Default=YES
PartitionName=whole OverSubscribe=EXCLUSIVE
PartitionName=closed State=DOWN Hidden=YES
PartitionName=urgent PriorityTier=2
PartitionName=limited
CONF
  munged --key-file="$home/munge.key" --socket="$home/munge.sock" --pid-file="$home/munged.pid" \
    --log-file="$home/munged.log" --seed-file="$home/munged.seed"
  slurmctld -c
  slurmd
  for _ in $(seq 100); do
    [ "$(sinfo -h -o %t 2>/dev/null)" = idle ] && exit 0
    sleep 0.2
  done
  tail "$home"/*.log >&2
  exit 1 ;;
exec)
  exec nsenter --net="/proc/$(cat "$home/munged.pid")/ns/net" "$@" ;;
down)
  inside scancel --user=root || true
  for _ in $(seq 90); do [ -z "$(inside squeue -ah 2>/dev/null)" ] && break; sleep 0.5; done
  for daemon in slurmd slurmctld munged; do
    pid=$(cat "$home/$daemon.pid")
    if [ "$(cat "/proc/$pid/comm" 2>/dev/null)" = "$daemon" ]; then kill "$pid"; fi
    for _ in $(seq 50); do [ -e "/proc/$pid" ] || break; sleep 0.1; done
  done ;;
esac
