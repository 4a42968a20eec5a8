"""From the text of a policy to rules, with each mistake explained where it stands."""
