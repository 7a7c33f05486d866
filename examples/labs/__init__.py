"""The labs' sources, installed as `bee_labs` so that `bee-gym labs` finds them."""
