# propagation without each of its parts.
name: ablations
datasets:
  - {name: eurosat, path: ../../data/eurosat.vit_s16_dino.parquet, initial_classes: 2, increment: 2}
  - {name: cifar100, path: ../../data/cifar100.vit_s16_dino.parquet, initial_classes: 5, increment: 3}
  - {name: cifar100_fine, path: ../../data/cifar100.vit_s16_dino.parquet, label_column: fine_label,
     initial_classes: 50, increment: 10}
methods:
  - propagation
  - {name: propagation, label: no_whitening, whitening: 0}
  - {name: propagation, label: no_prototypes, prototypes: false}
  - {name: propagation, label: no_expansion, expansion: 0}
  - {name: propagation, label: no_isolation, novelty_power: 0}
  - {name: propagation, label: one_round, query_rounds: 1}
  - {name: propagation, label: no_head_advice, head_advice: 0}
  - {name: propagation, label: no_mixture, mixture: false}
  - {name: propagation, label: no_old_pseudo_labels, old_share: 0}
  - {name: propagation, label: no_least_support, least_support: 0}
budgets: [0.0125]
evaluation: validation
seeds: [100, 101, 102, 103, 104, 105, 106, 107, 108, 109, 110, 111, 112, 113, 114]
