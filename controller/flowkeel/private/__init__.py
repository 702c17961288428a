"""`flowkeel private`: keys, encrypted rules, and captures as a provider would see them."""
