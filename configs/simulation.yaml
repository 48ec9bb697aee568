# The numbers of the head simulator. [a, b] is drawn uniformly, {log: [a, b]} uniformly on a log scale, and
# {normal: [mean, spread]} normally. Lengths are millimeters in an adult's atlas.

bleed_counts: {0: 0.2, 1: 0.55, 2: 0.2, 3: 0.05}
bleed_frequencies:
  epidural: 13
  subdural: 13
  chronic_subdural: 6
  falcine_subdural: 5
  tentorial_subdural: 3
  lobar_clot: 10
  ganglia_clot: 9
  thalamic_clot: 4
  cerebellar_clot: 3
  brainstem_clot: 2
  contusion: 8
  ventricular_cast: 5
  ventricular_level: 3
  sulcal_blood: 11
  cisternal_blood: 5
# A few slabs of a head lie through its first lesion, or with this chance at any height.
anywhere_chance: 0.25
anywhere_height_mm: [-75, 75]

pose: &pose
  slab_mm: [4.4, 5.6]
  thick_chance: 0.08
  thick_slab_mm: [6.5, 10]
  shrinkage: {log: [0.97, 1.2]}
  infant_chance: 0.08
  infant_shrinkage: {log: [1.2, 1.65]}
  stretch: {normal: [0, 0.03]}
  warp_mm: 1.3
  yaw: {normal: [0, 13]}
  turned_chance: 0.14
  turned_yaw: [-100, 100]
  roll: {normal: [0, 8]}
  pitch: [-25, 25]
  shift_mm: {normal: [0, 3]}
  focus_error_mm: {normal: [0, 5]}

# Each has the shape that draws it, the site that it lies at, and the chances of the bleeds that it brings along.
bleeds:
  epidural:
    shape: epidural
    site: table
    radius_mm: {log: [11, 50]}
    thickness_share: {log: [0.2, 0.65]}
    waves: 0.05
    edge_mm: &edge {log: [0.25, 0.6]}
    shift: [0.003, 0.009]
    blow_chance: 0.5
    hu: {log: [46, 80]}
    mottling: {log: [0.06, 0.6]}
    grain_mm: &grain {log: [4, 14]}
  subdural:
    shape: subdural
    site: convexity
    brings: {falcine_subdural: 0.2, tentorial_subdural: 0.15}
    radius_mm: {log: [45, 140]}
    thickness_mm: {log: [2.5, 18]}
    waves: 0.08
    edge_mm: *edge
    shift: [0.3, 1.0]
    blow_chance: 0.3
    <<: &acute {hu: {log: [47, 80]}, mottling: {log: [0.05, 0.45]}, grain_mm: *grain}
  chronic_subdural:
    shape: chronic_subdural
    site: convexity
    radius_mm: {log: [45, 140]}
    thickness_mm: {log: [7, 24]}
    waves: 0.03
    edge_mm: *edge
    shift: [0.3, 1.0]
    hu: {log: [18, 42]}
    mottling: {log: [0.05, 0.5]}
    grain_mm: *grain
    fresh: {<<: *acute, chance: 0.55, settled_chance: 0.5, level_mm: {normal: [10, 20]}, blend_mm: {log: [1, 14]}}
  falcine_subdural: &fold
    <<: *acute
    shape: falcine_subdural
    site: falx
    radius_mm: {log: [20, 85]}
    thickness_mm: {log: [2.8, 14]}
    waves: 0.2
    hu: {log: [52, 80]}
  tentorial_subdural: {<<: *fold, shape: tentorial_subdural, site: tentorium, thickness_mm: {log: [2.8, 7]}}
  lobar_clot: &clot
    <<: *acute
    shape: clot
    site: lobar
    brings: {ventricular_cast: 0.15, sulcal_blood: 0.15}
    radius_mm: [6, 32]
    small_chance: 0.25
    small_radius_mm: {log: [2.5, 7]}
    raggedness: {log: [0.03, 0.18]}
    edge_mm: {log: [0.3, 1.0]}
    cortex_mm: [1, 4]
    push: [0.25, 0.6]
    shift: [0.00009, 0.0003]
    hu: {log: [50, 80]}
    mottling: {log: [0.12, 0.55]}
    paler_edge_hu: [2, 8]
    edema: {chance: 0.85, rim_mm: {log: [2.5, 10]}, unevenness: [0.3, 0.7], darker_hu: [5, 15]}
  ganglia_clot: {<<: *clot, site: basal_ganglia, radius_mm: [6, 30], small_chance: 0.35, brings: {ventricular_cast: 0.3}}
  thalamic_clot: {<<: *clot, site: thalamus, radius_mm: [6, 19], brings: {ventricular_cast: 0.45}}
  cerebellar_clot: {<<: *clot, site: cerebellum, radius_mm: [6, 20], brings: {ventricular_cast: 0.3}}
  brainstem_clot: {<<: *clot, site: brainstem, radius_mm: [6, 12], brings: {ventricular_cast: 0.3}}
  contusion:
    <<: *acute
    shape: contusion
    site: cortex
    brings: {sulcal_blood: 0.4}
    radius_mm: {log: [7, 24]}
    rim_mm: {log: [1, 6]}
    darker_hu: {log: [3, 12]}
    fleck_mm: {log: [3, 7]}
    fullness: [-0.5, 2]
    hu: {log: [46, 72]}
  ventricular_cast:
    <<: *acute
    shape: ventricular_cast
    site: ventricle
    radius_mm: {log: [16, 110]}
    dilation_mm: [0, 3.5]
    gap_mm: {log: [0.05, 1.5]}
  ventricular_level: {<<: *acute, shape: ventricular_level, site: pineal, dilation_mm: [0, 1.5], level: [0.82, 0.98]}
  sulcal_blood: &subarachnoid
    <<: *acute
    shape: subarachnoid
    site: sulcus
    radius_mm: {log: [11, 50]}
    opening_mm: [0.1, 0.9]
    width_mm: [2.5, 7]
    below_skull_mm: [2, 6]
    fullness: 0.8
    hu: {log: [48, 74]}
  cisternal_blood:
    <<: *subarachnoid
    site: cistern
    brings: {ventricular_level: 0.3, ventricular_cast: 0.15}
    radius_mm: {log: [22, 95]}
    fullness: 1.6

# Each has the chance that a head has it, and the weights of the sites that it may lie at.
mimics:
  infarct: &infarct
    shape: infarct
    chance: 0.2
    sites: {lobar: 2, cortex: 3, cerebellum: 1}
    radius_mm: [15, 55]
    raggedness: {log: [0.04, 0.25]}
    edge_mm: {log: [0.6, 2.5]}
    hu: [5, 24]
  lacune: {<<: *infarct, chance: 0.15, sites: {basal_ganglia: 3, thalamus: 1, lobar: 2}, radius_mm: {log: [3, 12]}, edge_mm: 0.6}
  cisterna_magna: {shape: fluid_space, chance: 0.1, sites: {occiput: 3, table: 1}, radius_mm: [15, 35], thickness_mm: [6, 22], hu: [2, 11]}
  hygroma:
    shape: hygroma
    chance: 0.06
    sites: {convexity: 1}
    radius_mm: {log: [45, 120]}
    thickness_mm: {log: [4, 11]}
    waves: 0.1
    edge_mm: *edge
    shift: [0, 0.2]
    hu: [2, 11]
  tumor:
    shape: tumor
    chance: 0.05
    sites: {lobar: 3, table: 1, falx: 1, cerebellum: 1}
    radius_mm: [8, 26]
    push: [0.2, 0.5]
    shift: [0.00009, 0.0003]
    rim_mm: [0, 18]
    darker_hu: [6, 14]
    wall_mm: {log: [3, 60]}
    core_hu: [14, 28]
    hu: [30, 43]
    mottling: [0.1, 0.4]
    grain_mm: *grain
  air: {shape: air, chance: 0.06, sites: {table: 1}, radius_mm: [10, 45], depth_mm: [3, 12], sparseness: [-2, 4]}
  drain: {shape: drain, chance: 0.04, sites: {ventricle: 1}, radius_mm: [1.1, 1.7], hu: {log: [300, 1800]}}
  plexus: {shape: calcified_plexus, chance: 0.65, sites: {pineal: 1}, hu: {log: [30, 400]}}
  pineal: &speck
    shape: calcification
    chance: 0.6
    sites: {pineal: 1}
    radius_mm: {log: [1.2, 4]}
    raggedness: 0
    edge_mm: 0.4
    pair_chance: 0
    share: 1
    hu: {log: [40, 400]}
  speck: {<<: *speck, chance: 0.15, sites: {lobar: 1, cortex: 1, cistern: 1}, radius_mm: {log: [1, 3]}, hu: {log: [150, 600]}}
  # They are paired and grainy. Fainter or lone ones would teach that a small bleed there is calcium.
  pallidum:
    <<: *speck
    chance: 0.2
    sites: {pallidum: 1}
    radius_mm: {log: [1.5, 4.5]}
    raggedness: 1.0
    edge_mm: 0.7
    pair_chance: 1
    share: [0.6, 1]
    hu: {log: [35, 200]}
  falx_plaque: {shape: falx_plaque, chance: 0.2, sites: {falx: 1}, radius_mm: {log: [4, 16]}, thickness_mm: {log: [1.6, 5]}, hu: {log: [120, 900]}}

brain: &brain
  age: [-1, 1]
  infant_age: [-1, 0.2]
  swelling_mm: [0.8, 3.5]
  atrophy_mm: [0.9, 1.5]
  ventricle_mm: {normal: [0, 0.5]}
  hydrocephalus_chance: 0.08
  hydrocephalus_mm: [1, 4]
  white_hu: [25, 32]
  infant_white_hu: [17, 28]
  gray_above_white_hu: [4.5, 12]
  # 0 is white matter and 1 is cortex.
  grayness:
    white: 0
    cortex: 1
    cerebellar_cortex: {normal: [1.05, 0.14]}
    striatum: {normal: [0.9, 0.08]}
    pallidum: {normal: [0.5, 0.08]}
    thalamus: {normal: [0.7, 0.08]}
    brainstem: {normal: [0.15, 0.08]}
    leukoaraiosis: [-1, -0.25]
  mottling_hu: [0.2, 1]
  leukoaraiosis: {chance: 0.25, reach_mm: [5, 18], darker_hu: [2, 8]}
  fluid_hu: [1, 12]
  plexus_hu: [25, 45]
  vessel_hu: [38, 60]
  dura_above_vessel_hu: [0, 12]
  falx_mm: {log: [0.5, 1.9]}
  falx_gap_mm: [11, 17]
  tentorium_mm: {log: [0.4, 1.6]}
  notch_mm: [6, 10]
  sinus_mm: [4, 9]

surroundings:
  muscle_hu: [38, 60]
  fat_hu: [-110, -50]
  fat_mm: [3, 7]
  thinner_scalp_mm: [0, 3]
  eye_hu: [5, 20]
  mucosa_fullness: [-1, 2.5]
  sinus_fluid_chance: 0.2
  sinus_fluid_hu: [20, 65]
  skull: &skull
    hu: [800, 1600]
    thickness_mm: [2.5, 7]
    reach_mm: [6, 30]
    marrow: [0.1, 0.6]
    suture_chance: 0.2
    suture_width: [0.005, 0.02]
    craniectomy: {chance: 0.14, radius_mm: {log: [8, 70]}, hu: [20, 55], mottling: {log: [0.2, 1.5]}, grain_mm: 6}
  infant_skull: {<<: *skull, hu: [350, 900], thickness_mm: [1.8, 4], reach_mm: [1, 5], suture_chance: 0.8, suture_width: [0.015, 0.08]}
  swelling: {chance: 0.25, height_mm: {log: [4, 16]}, radius_mm: {log: [22, 55]}, hu: {log: [35, 75]}, mottling: {log: [0.05, 0.4]}, grain_mm: *grain}
  pillow: {chance: 0.12, radius_mm: {log: [25, 70]}, hu: {log: [20, 75]}, mottling: {log: [0.05, 0.4]}, grain_mm: *grain}
  holder: {chance: 0.5, hu: {log: [60, 600]}, radius_mm: [96, 115], thickness_mm: {log: [2, 6]}, shift_mm: {normal: [0, 6]}, rim_mm: {normal: [10, 20]}}

scanner: &scanner
  thin_chance: 0.1
  hardening: {chance: 0.6, hu: [0, 18], reach_mm: {log: [1.5, 10]}}
  drift_hu: [0, 1.5]
  blur_pixels: [0.25, 0.55]
  sharpening_chance: 0.15
  sharpening: [0.1, 0.5]
  noise_hu: {log: [1.2, 5.5]}
  strong_noise_chance: 0.08
  strong_noise_hu: [5.5, 10]
  grain_pixels: [0.3, 0.8]
  streak_hu: {log: [0.7, 6]}
  streaks_across: [25, 80]
  streaks_along: [3, 8]
  level_streaks_chance: 0.7
  metal: {chance: 0.1, sites: {cistern: 1, cortex: 1, table: 1}, radius_mm: {log: [1.5, 4]}, height_mm: {log: [6, 16]}, streak_hu: {log: [25, 200]}}

# What differs where the lesions are painted into a real normal scan, which has its own skull, brain and noise.
host:
  bleed_counts: {0: 0.12, 1: 0.6, 2: 0.23, 3: 0.05}
  anywhere_chance: 0.1
  anywhere_height_mm: [-50, 55]
  pose: {<<: *pose, roll: 0, pitch: 0, slab_mm: 5, thick_chance: 0, infant_chance: 0, turned_chance: 0.16, turned_yaw: [-180, 180], shrinkage: {log: [0.87, 1.15]}}
  brain: {<<: *brain, hydrocephalus_chance: 0.35, hydrocephalus_mm: [0.5, 5], fluid_hu: [4, 14], atrophy: {chance: 0.35, widening_mm: [0, 1.2], share: [0.4, 1]}}
  surroundings: {painted: {noise_hu: [1, 2.8], grain_pixels: [0.4, 0.8]}}
  scanner: {<<: *scanner, thin_chance: 0, blur_pixels: [0.2, 0.45], noise_hu: {log: [0.4, 4.5]}, streak_hu: {log: [0.3, 4]}, hardening: {chance: 0.3, hu: [0, 14], reach_mm: {log: [1.5, 10]}}}
