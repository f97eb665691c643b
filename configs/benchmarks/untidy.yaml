# The six untidy streams.
name: untidy
datasets:
  - &eurosat {name: eurosat, path: ../../data/eurosat.vit_s16_dino.parquet, initial_classes: 2, increment: 2}
  - &cifar {name: cifar100, path: ../../data/cifar100.vit_s16_dino.parquet, initial_classes: 5, increment: 3}
  - {<<: *eurosat, name: eurosat_rare, old_per_new: 20}
  - {<<: *cifar, name: cifar100_rare, old_per_new: 20}
  - {<<: *eurosat, name: eurosat_long_tail, long_tail: 10}
  - {<<: *cifar, name: cifar100_long_tail, long_tail: 10}
  - {<<: *eurosat, name: eurosat_quiet, quiet_tasks: 1}
  - {<<: *cifar, name: cifar100_quiet, quiet_tasks: 1}
  - {<<: *eurosat, name: eurosat_noise, label_noise: 0.1}
  - {<<: *cifar, name: cifar100_noise, label_noise: 0.1}
  - {<<: *eurosat, name: eurosat_drift, drift: 0.1}
  - {<<: *cifar, name: cifar100_drift, drift: 0.1}
  - {<<: *eurosat, name: eurosat_shared_drift, shared_drift: 0.1}
  - {<<: *cifar, name: cifar100_shared_drift, shared_drift: 0.1}
methods: [propagation, couq]
budgets: [0.0125]
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
