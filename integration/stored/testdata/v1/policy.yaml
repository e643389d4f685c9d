network: {allowedDomains: [packages.example.com]}
commands: {ask: [git push], block: [sudo]}
