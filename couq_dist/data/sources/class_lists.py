"""The classes of the built-in data sets. The paper publishes none of its lists."""

# Krizhevsky (2009), spelt as in the data set's own files.
_CIFAR100 = """
aquatic_mammals beaver dolphin otter seal whale
fish aquarium_fish flatfish ray shark trout
flowers orchid poppy rose sunflower tulip
food_containers bottle bowl can cup plate
fruit_and_vegetables apple mushroom orange pear sweet_pepper
household_electrical_devices clock keyboard lamp telephone television
household_furniture bed chair couch table wardrobe
insects bee beetle butterfly caterpillar cockroach
large_carnivores bear leopard lion tiger wolf
large_man-made_outdoor_things bridge castle house road skyscraper
large_natural_outdoor_scenes cloud forest mountain plain sea
large_omnivores_and_herbivores camel cattle chimpanzee elephant kangaroo
medium_mammals fox porcupine possum raccoon skunk
non-insect_invertebrates crab lobster snail spider worm
people baby boy girl man woman
reptiles crocodile dinosaur lizard snake turtle
small_mammals hamster mouse rabbit shrew squirrel
trees maple_tree oak_tree palm_tree pine_tree willow_tree
vehicles_1 bicycle bus motorcycle pickup_truck train
vehicles_2 lawn_mower rocket streetcar tank tractor
"""
CIFAR100_SUPERCLASS = {
    fine: names[0] for names in map(str.split, _CIFAR100.splitlines()) for fine in names[1:]
}

# The Places365 categories that Huang and Li (MOS, 2021) chose as disjoint from ImageNet-1K.
_PLACES = """
badlands bamboo_forest canal/natural canal/urban corn_field creek crevasse desert/sand
desert/vegetation desert_road field/cultivated field/wild field_road forest/broadleaf forest_path
forest_road formal_garden glacier grotto hayfield ice_floe ice_shelf iceberg igloo islet
japanese_garden lagoon lawn marsh ocean orchard pond rainforest rice_paddy river rock_arch
ski_slope sky snowfield swamp swimming_hole topiary_garden tree_farm trench tundra
underwater/ocean_deep vegetable_garden waterfall wave wheat_field
"""
PLACES = tuple(_PLACES.split())

# Every 46th or 47th, by id, of the 2,320 synsets that are in both timm's ImageNet-12K and its
# winter-21 list, have no descendant in ImageNet-21K, are not people, and in WordNet 3.0 are not
# an ImageNet-1K class or below a parent of one.
_IMAGENET21K_OOD = """
n00446980 n00470966 n01323493 n01904029 n02565072 n02663211 n02900160 n03147280 n03417202 n03635108
n03882611 n04135315 n04335209 n04582869 n04976319 n06278338 n07604956 n07684164 n07816398 n07847827
n07902443 n07916319 n08249459 n09267854 n11599324 n11625804 n11692265 n11758122 n11834654 n11896722
n11980682 n12099342 n12167602 n12245319 n12282737 n12336092 n12392549 n12433178 n12485981 n12558230
n12622297 n12676703 n12729521 n12777680 n12828791 n12866635 n12934174 n13154494 n13862407 n14820180
"""
IMAGENET21K_OOD = tuple(_IMAGENET21K_OOD.split())
