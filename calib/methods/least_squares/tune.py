T = dict(floor=1e-3, nfloor=0.1, ns=-4.0, nssd=2.5, s=-9.0, g=-6.0, ng=-6.0, gsd=3.0, irls=1, wm=2.0, wmax=12, evals=25, pw=2,
 first=0.5, ninit=0.5, maxinit=8, kp=0.02, kr=0.1, tie=0.01, rho=0.5, lam=0.1, maxstep=0.6, nmaxstep=0.6, cands=96, starts=2, keep=4,
 tmax=16, polish=1e-5, other=0.02, idle=3, sus=0.1, gd=1e9)
T.update(gd=1,rho=.2,maxstep=.4)
