"""Tables of plays and of games: reading, checking, streaming and writing them."""
