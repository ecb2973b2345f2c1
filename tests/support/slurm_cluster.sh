#!/bin/bash
# A real one-node SLURM with two fake GPUs, in a network namespace that has only loopback.
# Needs root, and Debian's slurmctld, slurmd, slurm-client, munge and iproute2.
#   slurm_cluster.sh up DIR           start it; all its state lives in DIR (keep the path short)
#   slurm_cluster.sh exec DIR CMD...  run a command against it
#   slurm_cluster.sh down DIR         cancel its jobs, and stop its daemons by their pids
# It has no accounting, so sacct fails, as it does on many clusters. Arrays hold three jobs.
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
  echo "Name=gpu File=$home/gpu[0-1]" > "$home/gres.conf"
  cat > "$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=$(hostname -s)(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$home/munge.sock,cred_expire=10
StateSaveLocation=$home/state
SlurmdSpoolDir=$home/spool
SlurmctldPidFile=$home/slurmctld.pid
SlurmdPidFile=$home/slurmd.pid
SlurmctldLogFile=$home/slurmctld.log
SlurmdLogFile=$home/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=2
ReturnToService=2
MaxArraySize=3
GresTypes=gpu
NodeName=$(hostname -s) NodeAddr=127.0.0.1 CPUs=16 RealMemory=64000 Gres=gpu:2
PartitionName=main Nodes=ALL Default=YES MaxTime=INFINITE State=UP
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
  inside scancel --partition=main || true
  for _ in $(seq 90); do [ -z "$(inside squeue -h 2>/dev/null)" ] && break; sleep 0.5; done
  for daemon in slurmd slurmctld munged; do
    pid=$(cat "$home/$daemon.pid")
    if [ "$(cat "/proc/$pid/comm" 2>/dev/null)" = "$daemon" ]; then kill "$pid"; fi
    for _ in $(seq 50); do [ -e "/proc/$pid" ] || break; sleep 0.1; done
  done ;;
esac
