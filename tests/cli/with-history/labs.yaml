discover: /srv/labs/${PROJECT}
exclude: [_*]
